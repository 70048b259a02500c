"""An ordinary Optuna script. `besom init tune.py:objective` writes its sweep, and `besom run sweep.toml` runs that."""

import optuna
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

EPOCHS = 9
images, labels = load_digits(return_X_y=True)
train_x, valid_x, train_y, valid_y = train_test_split(images / 16, labels, random_state=0)


def build_model(trial):
    layers = trial.suggest_int("layers", 1, 3)
    units = [trial.suggest_int(f"units_{layer}", 16, 64, step=16) for layer in range(layers)]
    model = MLPClassifier(units, solver=trial.suggest_categorical("solver", ["adam", "sgd"]), random_state=0)
    if model.solver == "sgd":
        model.momentum = trial.suggest_float("momentum", 0.5, 0.95)
    model.learning_rate_init = trial.suggest_float("lr", 1e-4, 1e-1, log=True)
    return model


def objective(trial):
    model = build_model(trial)
    for epoch in range(EPOCHS):
        model.partial_fit(train_x, train_y, classes=range(10))
        accuracy = model.score(valid_x, valid_y)
        trial.report(accuracy, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned()
    trial.set_user_attr("train_loss", model.loss_)
    return accuracy


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=16)
    print(study.best_params)
