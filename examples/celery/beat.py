"""In place of `celery beat`, and safe to run twice: python beat.py"""

import os

from tasks import app, welcome

from rhythms import Engine
from rhythms.integrations.celery import adopt_beat_schedule, send_task_on

engine = Engine(os.environ.get("DATABASE_URL", "sqlite:///rhythms.db"))
adopt_beat_schedule(engine, app)
send_task_on(engine, "user.joined", welcome)

if __name__ == "__main__":
    engine.run()
