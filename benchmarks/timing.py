"""Timing alternatives in turn, so that a busy machine slows them all alike."""

import statistics
import time


def medians(actions, rounds, warm=True):
    """Median seconds for each named action. An untimed round comes first, to fill the caches."""
    for action in actions.values() if warm else ():
        action()
    seconds = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def print_times(seconds):
    for name, value in seconds.items():
        print(f"{name:<58} {value * 1000:7.0f} ms")


def meets_goal(name, ratio, *, at_most=None, at_least=None):
    """Print the ratio beside its goal."""
    met, goal = (ratio <= at_most, f"at most {at_most}") if at_most else (ratio >= at_least, f"at least {at_least}")
    print(f"{name:<58} {ratio:7.2f}    goal: {goal}{'' if met else '    MISSED'}")
    return met
