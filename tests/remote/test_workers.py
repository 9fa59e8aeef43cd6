from tests.toy import feature


def test_smoke(world, cluster):
    w = cluster.worker(jobs=2)
    world.init(feature(1), feature(2), feature(3, 1))
    print(cluster.run())
    print(w.end(15), w.text)
    assert world.passing() == ["F001", "F002", "F003"]
