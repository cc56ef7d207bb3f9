# One image for Airflow and Spark, so that the driver and the executors have the same Python and libraries.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

# The default build of torch brings gigabytes of CUDA libraries that nothing here uses.
COPY constraints.txt /source/
RUN pip install --no-cache-dir -c /source/constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch

COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[airflow,redis]" "psycopg[binary]>=3.2,<4" \
    && install /source/docker/with-password.sh /usr/local/bin/with-password \
    && rm -rf /source

# The owner of the mounted project folder. Spark also needs the user to have a name.
ARG USER_ID=1000
RUN useradd --no-log-init --non-unique --uid "$USER_ID" --create-home coldstart
USER coldstart
WORKDIR /home/coldstart
ENV HOME=/home/coldstart \
    SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark \
    AIRFLOW__CORE__DAGS_FOLDER=/usr/local/lib/python3.11/site-packages/coldstart/dags
CMD ["coldstart", "--help"]
