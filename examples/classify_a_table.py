"""Train a circuit on a table, score it beside a linear head, save it, and open it again."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from qlego_core import LegoClassifier, load

x, y = load_wine(return_X_y=True, as_frame=True)
x, x_test, y, y_test = train_test_split(x, y, stratify=y, random_state=0)

circuit = LegoClassifier(head="reupload", qubits=6, layers=3).fit(x, y)
control = LegoClassifier(head="linear", qubits=6).fit(x, y)
print(f"Accuracy of the simulated circuit: {circuit.score(x_test, y_test):.3f}")
print(f"Accuracy of a linear head:         {control.score(x_test, y_test):.3f}")

circuit.save("runs/wine", overwrite=True)
print("Three predictions of the saved run:", load("runs/wine").predict(x_test[:3]))
