"""The built-in samplers. They use only the names that any plugin may use."""

from __future__ import annotations

import balanceflow as bf
from balanceflow.samplers.adasyn import adasyn
from balanceflow.samplers.borderline import borderline_smote, svm_smote
from balanceflow.samplers.centroids import cluster_centroids
from balanceflow.samplers.cleaning import all_knn, enn, neighborhood_cleaning, repeated_enn, tomek
from balanceflow.samplers.condensing import condensed_nn, one_sided_selection
from balanceflow.samplers.hardness import instance_hardness
from balanceflow.samplers.kmeans_smote import kmeans_smote
from balanceflow.samplers.near_miss import near_miss
from balanceflow.samplers.random import random_over, random_under
from balanceflow.samplers.smogn import smogn
from balanceflow.samplers.smote import smote


@bf.hookimpl
def balanceflow_steps() -> list[bf.Step]:
    return [
        random_over,
        smote,
        borderline_smote,
        svm_smote,
        kmeans_smote,
        adasyn,
        smogn,
        random_under,
        cluster_centroids,
        near_miss,
        instance_hardness,
        tomek,
        enn,
        repeated_enn,
        all_knn,
        condensed_nn,
        one_sided_selection,
        neighborhood_cleaning,
    ]
