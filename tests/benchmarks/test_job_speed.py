from foldreg.benchmarks import generated, job_speed


def test_refining_is_timed_beside_small_gicp_from_the_same_start(monkeypatch):
    tripods, part = generated.tripod_scans, generated.scan_and_model
    monkeypatch.setattr(job_speed, "_SCENES", 1)
    monkeypatch.setattr(job_speed, "_GICP_SPACINGS", [0.02])
    monkeypatch.setattr(generated, "tripod_scans", lambda rng, stations, _: tripods(rng, stations, 40_000))
    monkeypatch.setattr(generated, "scan_and_model", lambda rng, pixels: part(rng, pixels // 3))
    for table in job_speed.refining():
        (name, _, error), (peer, _, peer_error) = table.rows
        assert (name, peer.split(",")[0]) == ("foldreg", "small_gicp")
        assert error < min(peer_error, 1000)  # the start is some 10,000 off
