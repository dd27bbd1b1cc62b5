import multiprocessing

from isptune.flows.workspace.clone import Clone

FORK = multiprocessing.get_context("fork")


def tell_names(roots, together, names):
    for root in roots:
        together.wait()
        names.put((root, Clone(root).name))


def test_processes_that_start_together_agree_on_a_new_clones_name(tmp_path):
    roots = [tmp_path / str(number) for number in range(40)]
    for root in roots:
        (root / ".prefect").mkdir(parents=True)
    together, names = FORK.Barrier(4), FORK.Queue()
    processes = [FORK.Process(target=tell_names, args=(roots, together, names)) for _ in range(4)]
    for process in processes:
        process.start()
    told = {names.get(timeout=60) for _ in range(4 * len(roots))}
    for process in processes:
        process.join()
    assert told == {(root, Clone(root).name) for root in roots}
