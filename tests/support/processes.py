"""Looks at other processes, any of which may end between being listed and being asked."""

import psutil


def children(pid, *, recursive=False):
    try:
        return psutil.Process(pid).children(recursive=recursive)
    except psutil.NoSuchProcess:
        return []


def grandchildren(pid):
    return [each for child in children(pid) for each in children(child.pid) if not is_gone(each)]


def status(pid):
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def has_ended(pid):
    return status(pid) in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def is_gone(process):
    return not process.is_running() or has_ended(process.pid)


def is_spinning(process):
    """It has used far more CPU time than a worker needs to start and inspect a tool."""
    try:
        return process.cpu_times().user > 0.1
    except psutil.NoSuchProcess:
        return False


def thread_count(process):
    """A process that has ended keeps its descriptors until its other threads have too."""
    try:
        return process.num_threads()
    except psutil.NoSuchProcess:
        return 0
