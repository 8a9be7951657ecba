"""Prints docs/validation.md. `make validation` writes it."""

from validation import network_checks as network
from validation import world_checks as world

INTRODUCTION = """# Validation

Each row sets a figure of ours beside one that was found independently. `make validation` writes this page, and
`make test` holds each figure within a tolerance. The checks are in `tests/validation/`. Timed figures are in
[performance](performance.md)."""

SECTIONS = [
    ("Orbits", "The largest difference over a day of passes.", [world.passes_against_skyfield]),
    ("Link budgets and absorption", "", [world.link_budget_by_hand, world.absorption_against_arlpy]),
    (
        "LTP",
        "The difference from the closed form is headers, and on the acoustic link each frame's preamble.",
        [network.ltp_on_clean_links, network.ltp_resending],
    ),
    (
        "TCP",
        "The stock program is `benchmarks/stock_tcp.cc`. The Mathis rows run for 500 losses each and acknowledge "
        "every segment; the formula leaves out timeouts. The GEO path has 250 ms of delay each way.",
        [network.tcp_beside_stock_ns3, network.tcp_under_random_loss, network.tcp_over_geo],
    ),
    (
        "Breaks in contact",
        "After a break TCP pays for a new handshake and slow start, and sends again what was not acknowledged.",
        [network.resuming_after_an_outage, network.finishing_in_the_next_pass],
    ),
    (
        "Shared media",
        "G is the load that was measured. The formula is for infinitely many senders.",
        [network.aloha_throughput, network.sharing_a_medium],
    ),
]

print(INTRODUCTION)
for title, note, checks in SECTIONS:
    print(f"\n## {title}\n\n" + (f"{note}\n\n" if note else ""), end="")
    print("| What | Ours | Reference | Unit | Source of the reference |\n|---|--:|--:|---|---|")
    for check in checks:
        for what, ours, reference, source, unit in check():
            digits = 7 if abs(reference) >= 10_000 else 4
            print(f"| {what} | {ours:.{digits}g} | {reference:.{digits}g} | {unit} | {source} |")
