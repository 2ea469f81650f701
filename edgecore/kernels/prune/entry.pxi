# `PrunedClassifier.predict`, compiled: a Python frame would add half to the time for one row.


cdef class Predicting:
    """The base of `PrunedClassifier`, which has `_label_any` for what is not a plain array."""

    cdef public Labeller _labeller
    cdef public object _classes

    def predict(self, X, *, columns=None):
        """Return each row's label: the first of the `classes_` with the highest score."""
        cdef Labeller labeller = self._labeller
        labels = None
        if columns is None and labeller is not None:
            labels = labeller.quick(X)
        if labels is None:
            labels = self._label_any(X, columns)
        return labels if self._classes is None else self._classes.take(labels)
