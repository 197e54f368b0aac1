"""Tracker emulators, which implement the wire protocols and expose each sample's true time.

`serving.serve` opens a loopback port, a pseudo-terminal (`transport="pty"`, not on Windows) or an LSL outlet:

    emulator = GazepointEmulator(lambda true_s: (960, 540), screen=Screen(), rate_hz=150, drift_ppm=50)
    with serve(emulator, clock=load_lsl().local_clock) as running:
        print(running.settings.model_dump())  # the `tracker` block of lab.yaml that reaches it

`split`, `merge`, `garbage_share`, `drop_share`, `lost_eye`, `silent` and `unplugged` may be set at any time.
`virtual.VirtualRig` connects a driver to an emulator on a virtual clock.
"""
