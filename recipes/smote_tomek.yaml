# yaml-language-server: $schema=../schemas/recipe.schema.json
#
# SMOTE, then Tomek links, on a made-up table of payments.
version: 1
target: fraud
steps:
  # For your own table, write instead:  - load: payments.csv
  - generate: {rows: 2000, features: 4, categories: 1, shares: {legit: 0.95, fraud: 0.05}}

  # Test rows are set aside first. No later step adds to them, drops one or is fitted to them.
  - split: {test: 0.2}

  # Add fraud rows until the classes are equal, then clear the pairs that blur the border.
  - smote
  - tomek

  - export:
      train: out/payments-train.csv
      test: out/payments-test.csv
      provenance: out/payments-rows.csv  # where each row came from, or which step removed it
