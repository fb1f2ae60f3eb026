"""A throwaway PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg

PASSWORD = "hunter2 @/%:é"


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.names = (f"test{number}" for number in itertools.count())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def url(self, database, user="agent", password=PASSWORD):
        return f"postgresql://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def empty_database(self):
        """A new URL for it, so that no earlier test's shared store is used again."""
        self.administer(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'agent'"
        )
        self.administer("DROP SCHEMA IF EXISTS jev_prune CASCADE")
        return f"{self.url('postgres')}?application_name={next(self.names)}"

    def administer(self, statement):
        with psycopg.connect(self.url("postgres", "admin"), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye to its clients."""
        self.run("pg_ctl", "stop", "--wait", "-D", "data", "--mode", "immediate")

    @contextlib.contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def run(self, program, *arguments):
        command = [Path(os.environ["POSTGRES_BIN"], program), *arguments]
        user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        subprocess.run(command, cwd=self.folder, user=user, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def running():
    with tempfile.TemporaryDirectory(prefix="jev-prune-postgres-") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        Path(folder, "password").write_text(PASSWORD, encoding="utf-8")
        server = Server(folder)
        account = "--username=admin", "--pwfile=password", "--auth=scram-sha-256"
        server.run("initdb", "data", *account, "--encoding=UTF8", "--no-locale", "--no-sync")
        server.start()
        try:
            server.administer(f"CREATE ROLE agent LOGIN PASSWORD '{PASSWORD}'")
            server.administer("GRANT CREATE ON DATABASE postgres TO agent")
            yield server
        finally:
            server.stop()
