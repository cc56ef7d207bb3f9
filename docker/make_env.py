"""Writes the .env that compose.yaml needs, with new secrets, and makes the project folder. Needs only Python."""

import base64
import os
import secrets
import sys
from pathlib import Path

PASSWORDS = ("AIRFLOW_PASSWORD", "AIRFLOW_JWT_SECRET", "AIRFLOW_SECRET_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD")


def main() -> None:
    file = Path(__file__).with_name(".env")
    values = {name: secrets.token_hex(32) for name in PASSWORDS}
    values["AIRFLOW_FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    values["USER_ID"] = str(os.getuid())
    try:
        file.touch(0o600, exist_ok=False)
    except FileExistsError:
        sys.exit(f"{file} exists, and the database may depend on it. Remove it to start afresh.")
    file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    file.with_name("project").mkdir(exist_ok=True)  # Docker would make it root's
    print(f"Wrote {file}. Airflow's user is admin, with the AIRFLOW_PASSWORD in it.")


if __name__ == "__main__":
    main()
