"""Serve one controller on a ZeroMQ IPC endpoint."""

import argparse

from ns3_scenarios.server import serve

parser = argparse.ArgumentParser(prog="python -m ns3_scenarios", description=__doc__)
parser.add_argument("endpoint", help="ipc://PATH, in a folder of its own that only you can enter")
parser.add_argument("--owner", type=int, required=True, help="the parent's process id; the simulator ends with it")
arguments = parser.parse_args()
if not arguments.endpoint.startswith("ipc:///"):
    parser.error("the endpoint must be ipc:// and an absolute path")
serve(arguments.endpoint, arguments.owner)
