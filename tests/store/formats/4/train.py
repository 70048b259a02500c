import besom


def train(config):
    for step in range(1, 13):
        besom.report(step=step, loss=config["x"] + 1 / step)
