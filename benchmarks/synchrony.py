"""Measure each driver's timestamp error, against a baseline of timestamping on arrival.

Usage: synchrony.py [virtual | real]. `virtual` runs the drivers against emulated byte streams for 25 minutes
of virtual time. `real` runs them over real transports in real time. The default is both.

Each emulated device has its own clock offset, a drift within 100 ppm, and a swing of 5 ppm over ten minutes.
`latency_models` describes the links. A constant delay of 12 ms is subtracted from the errors.
"""

import multiprocessing
import random
import sys
import time
from itertools import combinations, product

import numpy as np
from joblib import Parallel, delayed

from candychest_common.lsl import load_lsl
from candychest_common.screen import Screen
from candychest_tracker_drivers.emulators import latency_models
from candychest_tracker_drivers.emulators.eyefollower import EyeFollowerEmulator
from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
from candychest_tracker_drivers.emulators.iscan import IscanEmulator
from candychest_tracker_drivers.emulators.lsl import LslEmulator
from candychest_tracker_drivers.emulators.serving import serve
from candychest_tracker_drivers.emulators.smi import SmiEmulator
from candychest_tracker_drivers.emulators.virtual import IndexEncodedGaze, VirtualRig
from candychest_tracker_drivers.registry import open_tracker

SESSION_DURATION_S = 25 * 60
SEEDS = (101, 102)
DELAY_S = 0.012
REAL_DURATION_S = 6.0
REAL_RATE_HZ = 1200
WIRE_EMULATORS = {
    "eyefollower": EyeFollowerEmulator,
    "gazepoint": GazepointEmulator,
    "iscan": IscanEmulator,
    "smi": SmiEmulator,
}
REAL_RUNS = [
    ("eyefollower", "tcp"),
    ("gazepoint", "tcp"),
    ("iscan", "tcp" if sys.platform == "win32" else "pty"),
    ("smi", "udp"),
    ("lsl", "lsl"),
]


def create_emulator(driver, gaze, model, seed, rate_hz=None):
    rng = random.Random(f"{driver} {seed}")
    return WIRE_EMULATORS.get(driver, LslEmulator)(
        gaze,
        screen=Screen(),
        rate_hz=rate_hz,
        offset_s=rng.uniform(0, 100_000),
        drift_ppm=rng.uniform(-100, 100),
        wander_ppm=5,
        delay_s=DELAY_S,
        jitter=latency_models.LATENCY_MODELS[model],
        seed=rng.getrandbits(32),
    )


def record_arrival_times(tracker):
    """Return a list to which each sample's arrival time, minus `DELAY_S`, will be appended."""
    arrivals_s, map_samples = [], tracker.mapper.map_samples

    def map_and_record(raw_samples, arrival_s):
        arrivals_s.extend([arrival_s - DELAY_S] * len(raw_samples))
        return map_samples(raw_samples, arrival_s)

    tracker.mapper.map_samples = map_and_record
    return arrivals_s


def compute_errors_ms(gaze, samples, arrivals_s):
    """Return the true times in s, and the errors in ms of the mapped and the arrival timestamps."""
    indices = [gaze.decode_index(sample) for sample in samples]
    if indices != list(range(indices[0], indices[0] + len(indices))):
        raise SystemExit("A sample was lost or came out of order.")
    true_s = np.array(gaze.true_times_s)[indices]
    timestamps_s = np.array([sample.time_s for sample in samples])
    return true_s, 1000 * (timestamps_s - true_s), 1000 * (np.array(arrivals_s[: len(samples)]) - true_s)


def compute_p99(errors):
    return np.percentile(np.abs(errors), 99)


def run_virtual_session(driver, model, seed):
    gaze = IndexEncodedGaze()
    rig = VirtualRig(create_emulator(driver, gaze, model, seed), delay_s=DELAY_S)
    rig.sleep(20 * SEEDS.index(seed))  # so that the second session starts during congestion
    arrivals_s = record_arrival_times(rig.tracker)
    return compute_errors_ms(gaze, rig.run(SESSION_DURATION_S), arrivals_s)


def run_virtual_benchmark():
    print(f"25 virtual minutes; errors in ms; the worst of {len(SEEDS)} seeds\n")
    print("| jitter | driver | Hz | mapped, p99 | mapped, most | on arrival, p99 | on arrival, most |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for model in latency_models.LATENCY_MODELS:
        cases = list(product(WIRE_EMULATORS, SEEDS))
        sessions = Parallel(2)(delayed(run_virtual_session)(driver, model, seed) for driver, seed in cases)
        runs = dict(zip(cases, sessions, strict=True))
        for driver, emulator_type in WIRE_EMULATORS.items():
            print_row(
                model, driver, f"{emulator_type.default_rate_hz:g}", [runs[driver, s][1:] for s in SEEDS]
            )
        pairs = [
            [
                errors - np.interp(runs[a, seed][0], runs[b, seed][0], other_errors)
                for errors, other_errors in error_pairs
            ]
            for a, b in combinations(WIRE_EMULATORS, 2)
            for seed in SEEDS
            for error_pairs in [zip(runs[a, seed][1:], runs[b, seed][1:], strict=True)]
        ]
        print_row(model, "any two, against each other", "", pairs)


def print_row(model, driver, rate, runs):
    maxima = np.max(
        [[compute_p99(a), np.abs(a).max(), compute_p99(b), np.abs(b).max()] for a, b in runs], axis=0
    )
    print(f"| {model} | {driver} | {rate} | {' | '.join(f'{ms:.2f}' for ms in maxima)} |", flush=True)


def run_device(driver, transport, pipe):
    """Serve an emulator. It runs in a separate process, so that its CPU time is not the driver's."""
    gaze = IndexEncodedGaze()
    emulator = create_emulator(driver, gaze, "quiet", SEEDS[0], REAL_RATE_HZ)
    with serve(emulator, clock=load_lsl().local_clock, transport=transport) as running:
        pipe.send(running.settings.model_copy(update={"delay_s": DELAY_S}))
        pipe.recv()
    pipe.send(gaze)


def run_real_benchmark():
    print(f"{REAL_DURATION_S:g} real seconds at {REAL_RATE_HZ} Hz with quiet jitter; errors in ms\n")
    print("| driver | link | samples | mapped, p99 | on arrival, p99 | share of a core |")
    print("|---|---|--:|--:|--:|--:|")
    clock, context = load_lsl().local_clock, multiprocessing.get_context("spawn")
    for driver, transport in REAL_RUNS:
        pipe, device_pipe = context.Pipe()
        device = context.Process(target=run_device, args=(driver, transport, device_pipe), daemon=True)
        device.start()
        tracker = open_tracker(pipe.recv(), screen=Screen(), clock=clock)
        arrivals_s, samples = record_arrival_times(tracker), []
        while not samples:
            samples += tracker.read(0.05)
        end_s, cpu_before_s = clock() + REAL_DURATION_S, time.process_time()
        while clock() < end_s:
            samples += tracker.read(0.05)
        cpu_fraction = (time.process_time() - cpu_before_s) / REAL_DURATION_S
        tracker.close()
        pipe.send("stop")
        _, mapped, on_arrival = compute_errors_ms(pipe.recv(), samples, arrivals_s)
        device.join()
        cells = (
            f"{len(samples)} | {compute_p99(mapped):.2f} | {compute_p99(on_arrival):.2f} | {cpu_fraction:.1%}"
        )
        print(f"| {driver} | {transport} | {cells} |", flush=True)


if __name__ == "__main__":
    for name, run_benchmark in (("virtual", run_virtual_benchmark), ("real", run_real_benchmark)):
        if sys.argv[1:] in ([], [name]):
            run_benchmark()
            print()
