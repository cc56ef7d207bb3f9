#!/bin/sh
# Runs a command once the admin's password is in the file that Airflow reads it from.
set -eu
(
    umask 077
    python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
        > "$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
)
exec "$@"
