import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from network_rig import S, carry, running, spokes

from sagsin_cosim.network.bridge import Ns3Backend


def test_ltp_segments_follow_the_rfc_and_survive_fuzzing():
    assert subprocess.check_output([sys.executable, Path(__file__).with_name("ltp_header_trial.py")]) == b"agrees\n"


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs Wireshark's tshark")
def test_wireshark_decodes_every_link_type(tmp_path):
    lossy = {"rate": 1e6, "delay": 0.01, "loss": 0.1}
    links = {kind: {"type": kind, **lossy} for kind in ("wired", "radio", "satellite", "acoustic")}
    links["../tcp"] = {"ends": ["host", "server"], "transport": "tcp", **lossy}
    with running(spokes(**links), Ns3Backend(pcap=True), out_dir=tmp_path) as network:
        carry(network, *((name, "server", 100_000) for name in ("wired", "radio", "satellite", "acoustic", "host")))
        network.advance(network.now_ns + 10 * S)
        use = network.usage().links

    for name in links:
        fields = ["-e_ws.col.Protocol", "-e_ws.malformed", "-eltp.type", "-eltp.data.offset", "-eltp.data.length"]
        command = ["tshark", "-n", "-r", tmp_path / "pcap" / f"{name.replace('/', '%2F')}.pcap", "-Tfields", *fields]
        rows = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
        assert len(rows) == use[name].frames
        assert not any(malformed for _, malformed, *_ in rows)
        if name == "../tcp":
            assert {row[0] for row in rows} <= {"TCP", "DISCARD"}
            continue
        assert {int(row[2], 0) for row in rows} == {0, 1, 3, 8, 9}  # data, checkpoints, reports, their answers
        assert sum(length for _, length in {(row[3], int(row[4])) for row in rows if row[4]}) == 100_000
