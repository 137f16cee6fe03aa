"""The first call of each scientific job, which compiles it. Each has a new process, so nothing is cached."""

import multiprocessing
import time

import science


def seconds(library, job):
    call = next(build for name, build in science.cases(library, job))()
    start = time.perf_counter()
    getattr(call, "wait", lambda result: None)(call())
    return time.perf_counter() - start


def measure(library):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return {job: pool.apply(seconds, (library, job)) for job, *_ in science.workloads()}
