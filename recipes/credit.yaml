# yaml-language-server: $schema=../schemas/recipe.schema.json
#
# A credit model on made-up loans: from the raw file to model input, tested on the future.
version: 1
target: bad
steps:
  - load: data/loans.csv

  # The outcome becomes 1 and 0. `defaulted` is carried from here on, so no model can read it.
  - label: {from: defaulted, classes: {1: ["yes"], 0: ["no"]}}

  # A model cannot use the date itself.
  - date_parts: {columns: [opened], parts: [quarter]}

  # Train on the past, tune on what follows, test on the latest loans. The last month before each
  # held-out period is left out, since its outcomes would not be known yet.
  - split: {time: opened, validation: 0.15, test: 500, gap: 30 days}

  - impute: {indicator: true}

  # One bad loan for every four good ones, for each purpose.
  - smote: {ratio: 0.25, within: [purpose], each: true}

  # Cross-fitted, so that no row sees its own label or that of the row it was made from.
  - encode: {method: target, columns: [purpose]}
  - encode

  # Each class weighs what it did before sampling, so the model's probabilities stay honest.
  - reweight: original

  - export:
      train: out/credit-train.parquet
      validation: out/credit-validation.parquet
      test: out/credit-test.parquet
      fitted: out/credit-fitted.json
      flag: synthetic  # 1 for a new row; not a feature
      carried: false   # no id, date or `defaulted`

compare:
  costs: {miss: 10, false_alarm: 1}
