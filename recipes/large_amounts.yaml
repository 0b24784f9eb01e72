# yaml-language-server: $schema=../schemas/recipe.schema.json
#
# A continuous target: predict the size of made-up loans, where the few large ones matter most.
version: 1
target: amount
rare: auto          # the outliers of the training rows' box plot
carry: [defaulted]  # known only afterwards
steps:
  - load: data/loans.csv
  - split: {test: 0.2}  # each range gives the same share
  - smogn: {ratio: 0.25}
  - export: {train: out/amounts-train.csv, test: out/amounts-test.csv}
