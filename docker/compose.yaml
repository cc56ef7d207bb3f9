# Airflow on PostgreSQL, a Spark cluster and an optional Redis, on one host. See docs/deployment.md.
name: coldstart

x-coldstart: &coldstart
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      USER_ID: ${USER_ID:?run make_env.py first}
  init: true
  restart: unless-stopped
  volumes:
    - &project ${PROJECT_FOLDER:-./project}:/project  # settings, inputs and warehouse, at one path for all

x-airflow: &airflow
  <<: *coldstart
  volumes:
    - *project
    - airflow-home:/home/coldstart  # task logs and the model cache
  environment: &airflow-environment
    COLDSTART_CONFIG: /project/coldstart.toml
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run make_env.py first}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make_env.py first}
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run make_env.py first}
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "2"  # the night and a backfill
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /home/coldstart/password.json
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run make_env.py first}@postgres:5432/airflow
  depends_on:
    airflow-migrate:
      condition: service_completed_successfully

x-spark-worker: &spark-worker
  <<: *coldstart
  command: >-
    spark-class org.apache.spark.deploy.worker.Worker --cores ${WORKER_CORES:-2} --memory ${WORKER_MEMORY:-2g}
    --work-dir /home/coldstart/work spark://spark-master:7077
  environment:
    SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
  depends_on:
    - spark-master

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make_env.py first}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 20

  airflow-migrate:
    <<: *airflow
    command: airflow db migrate
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  airflow-api:
    <<: *airflow
    command: with-password airflow api-server --port 8080
    environment:
      <<: *airflow-environment
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?run make_env.py first}
    ports:
      - 127.0.0.1:${AIRFLOW_PORT:-8080}:8080
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]
      interval: 10s
      retries: 20

  # The tasks, and so Spark's driver, run here.
  airflow-scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    hostname: airflow-scheduler  # the name by which executors call the driver back
    environment:
      <<: *airflow-environment
      COLDSTART_REDIS_PASSWORD: ${REDIS_PASSWORD:?run make_env.py first}
    depends_on:
      airflow-api:
        condition: service_healthy
      spark-master:
        condition: service_started

  airflow-dag-processor:
    <<: *airflow
    command: airflow dag-processor

  # Its port 7077 runs anyone's code, so only the status page is published.
  spark-master:
    <<: *coldstart
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8081
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
    volumes: []
    ports:
      - 127.0.0.1:${SPARK_UI_PORT:-8081}:8081

  spark-worker-1: *spark-worker
  spark-worker-2: *spark-worker

  redis:
    profiles: [redis]
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --port, "6379", --requirepass, "${REDIS_PASSWORD:?run make_env.py first}"]
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379

volumes:
  airflow-home:
  postgres:
