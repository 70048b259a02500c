import besom


def train(config):
    for epoch in range(1, 5):
        besom.report(step=epoch, loss=1 / epoch - config["x"], memory=10 * config["x"])
