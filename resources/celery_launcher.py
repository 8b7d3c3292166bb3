"""Sends a whole run to one Celery worker, so that its steps share a parse and a sandbox."""

from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG


class WorkerLauncher(CeleryRunLauncher):
    @property
    def supports_check_run_worker_health(self) -> bool:
        """Celery shows a dead worker's task as running, and forgets a live one if Redis restarts.

        The run's lease is right in both cases.
        """
        return False

    def terminate(self, run_id: str) -> bool:
        """Records the request first. Otherwise the run would look cut off, and be resumed."""
        instance = self._instance
        record = instance.get_run_record_by_id(run_id)
        if record is None or record.dagster_run.is_finished:
            return False
        run = record.dagster_run
        instance.report_run_canceling(run)
        if record.start_time is None:
            instance.report_run_canceled(run)  # no worker has it, so none would say so
        return DAGSTER_CELERY_TASK_ID_TAG not in run.tags or super().terminate(run_id)
