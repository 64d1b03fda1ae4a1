import os
import signal
import subprocess
import sys
from datetime import timedelta

import distributed

from tests.synthetic.history import read_exported, read_stored
from tests.synthetic.photos import write_test_photos
from tests.synthetic.satellite import START, write_pair
from tests.synthetic.videos import make_translating_frames, write_video
from tests.synthetic.waiting import find_free_port, is_listening, wait_until

# A scheduler with one worker thread, in one process.
CLUSTER_SCRIPT = """
import sys, time, distributed
cluster = distributed.LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
    scheduler_port=int(sys.argv[1]), dashboard_address=None,
)
time.sleep(600)
"""


def test_connect_cluster_gives_the_local_records_after_losing_a_worker(cli, spawn, tmp_path):
    write_test_photos(tmp_path / "in", 120)
    write_video(tmp_path / "in" / "z.mp4", make_translating_frames(1, 0, 32))
    for index in range(4):
        write_pair(tmp_path / "raw", index, start=START + timedelta(days=index))
    goes_command = ["goes", "run", "raw", "--models", "d", "--json"]
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as cluster,
        cluster.get_client() as client,
    ):
        worker_pid = next(iter(client.run(os.getpid).values()))
        process = spawn("analyze", "in", "--out", "remote", "--json", "--scheduler", cluster.scheduler_address)
        process.stdout.readline()
        os.kill(worker_pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == 0
        remote_scores = cli(*goes_command, "--study", "remote", "--scheduler", cluster.scheduler_address).lines
    assert read_stored("remote") == cli("analyze", "in", "--json").lines
    assert remote_scores == cli(*goes_command).lines


def test_connect_cluster_reports_a_lost_scheduler_and_keeps_the_finished_files(cli, spawn, tmp_path):
    write_test_photos(tmp_path / "in", 40)
    port = find_free_port()
    with subprocess.Popen([sys.executable, "-c", CLUSTER_SCRIPT, str(port)], stderr=subprocess.DEVNULL) as cluster:
        try:
            wait_until(lambda: is_listening(port))
            # The client stalls on its full pipe within the first job, so it fetches no other before the kill.
            address = f"tcp://127.0.0.1:{port}"
            process = spawn("analyze", "in", "--out", "out", "--json", "--scheduler", address, pipesize=4096)
            os.read(process.stdout.fileno(), 1)
        finally:
            cluster.kill()
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert errors.splitlines() == [
        f"Error: The connection to the Dask scheduler at {address} was lost. "
        "The finished files are stored in out; run again to resume."
    ]
    assert len(read_exported()) == len(output.splitlines()) == 16
    assert len(cli("analyze", "in", "--out", "out", "--json").lines) == 24
