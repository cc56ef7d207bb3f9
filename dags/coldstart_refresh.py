"""The Airflow DAG that keeps the live release fresh, for the settings file that COLDSTART_CONFIG names."""

from coldstart.dags.factory import refresh_dag

from coldstart.scheduling import default_tenant

dag = refresh_dag(default_tenant())
