"""Predict a number with a quantum kernel, beside ridge regression."""

from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split

from qlego_core import LegoRegressor

x, y = make_friedman1(400, n_features=5, noise=0.5, random_state=0)
x, x_test, y, y_test = train_test_split(x, y, random_state=0)

for name, model in [("a simulated kernel", LegoRegressor(head="kernel")), ("ridge", RidgeCV())]:
    print(f"Test R² on generated data, {name}: {model.fit(x, y).score(x_test, y_test):.3f}")
