"""The comparison with the peer, then whole runs: python -m benchmarks"""

from benchmarks import nights, peers

peers.main()
nights.main()
