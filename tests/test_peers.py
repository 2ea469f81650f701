"""Agreement with the heavier peers, which the `peers` extra installs."""

import numpy as np
import pytest

import edgecore

# NIST's certified values for Longley (Statistical Reference Datasets), the intercept first.
LONGLEY = [
    -3482258.63459582,
    15.0618722713733,
    -0.358191792925910e-01,
    -2.02022980381683,
    -1.03322686717359,
    -0.511041056535807e-01,
    1829.15146461355,
]


@pytest.mark.parametrize("batch", [16, 1])
def test_longley_has_ten_correct_digits(batch, path):
    data = pytest.importorskip("statsmodels.datasets.longley").load_pandas()
    model = edgecore.MomentumRegressor()
    for i in range(0, 16, batch):
        model.partial_fit(data.exog[i : i + batch], data.endog[i : i + batch])
    np.testing.assert_allclose([model.intercept_, *model.coef_], LONGLEY, rtol=1e-10)


@pytest.mark.parametrize(("ratio", "count"), [(0.1, 4), (0.5, 20), (0.93, 37)])
def test_pruning_is_torchs_structured_l1_pruning(ratio, count, rng):
    torch = pytest.importorskip("torch")
    from torch.nn.utils import prune

    torch.manual_seed(0)
    layer, X = torch.nn.Linear(40, 7, dtype=torch.float64), rng.normal(size=(500, 40))
    model = edgecore.prune(layer.weight.detach().numpy().T, ratio, bias=layer.bias.detach())
    prune.ln_structured(layer, "weight", amount=count, n=1, dim=1)
    scores = layer(torch.from_numpy(X)).detach()
    assert model.kept_.tolist() == layer.weight_mask[0].nonzero().ravel().tolist()
    assert model.predict(X).tolist() == scores.argmax(1).tolist()
    np.testing.assert_allclose(model.predict_proba(X), scores.softmax(1).numpy())


def test_the_steps_are_torchs_sgd(rng):
    torch = pytest.importorskip("torch")
    table = rng.normal(size=(80, 6)) @ rng.normal(size=(6, 6)) + 5
    Z = torch.from_numpy((table - table.mean(0)) / table.std(0))
    w, b = (torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (5, 1))
    groups = [{"params": [w], "weight_decay": 0.03}, {"params": [b]}]
    optimiser = torch.optim.SGD(groups, lr=0.05, momentum=0.8)
    for _ in range(25):
        optimiser.zero_grad()
        ((Z[:, 1:] @ w + b - Z[:, 0]).square().mean() / 2).backward()
        optimiser.step()
    X, y = table[:, 1:], table[:, 0]
    expected = y.mean() + y.std() * (Z[:, 1:] @ w + b).detach().numpy()
    actual = edgecore.MomentumRegressor(0.05, 0.8, 0.03, 25).fit(X, y).predict(X)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
