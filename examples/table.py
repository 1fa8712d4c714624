"""Classify the rows of a table with scikit-learn's tools, and see what the neurons stand for."""

from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, train_test_split

import topspark

# The columns differ in range by a factor of a thousand, and need no scaler.
table, labels = load_wine(return_X_y=True, as_frame=True)
x, x_test, y, y_test = train_test_split(table, labels, random_state=0, stratify=labels)

search = GridSearchCV(topspark.TopSparkClassifier(), {"neurons": [12, 48]}, cv=3).fit(x, y)
print(f"{search.best_params_}: {search.score(x_test, y_test):.1%} on test rows")

topspark.show_model(search.best_estimator_.model_, "table.html", title="Wine")
print("Wrote table.html.")
