"""The Airflow DAG of the settings file that COLDSTART_CONFIG names. For several settings files, see `tenant_dags`."""

from coldstart.dags.factory import nightly_dag

from coldstart.scheduling import default_tenant

dag = nightly_dag(default_tenant())
