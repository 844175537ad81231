// Finds a mixture's components, and their number, by splitting and merging.
//
// Each component is tried as two, on its own rows and with the others held still, so that one round
// costs about as much as a few steps of the whole mixture. All splits that pay are made at once.
#pragma once

#include "likelihood/ascent.hpp"

namespace mmdkit::likelihood {

struct Search {
  Index n_components;  // zero to choose it, by BIC
  Index most_components;
  double most_outliers;
  double row_weight;
  Eigen::VectorXd noise;                // a typical error variance of each column of x, above zero
  std::function<void(Index)> progress;  // gets the size after each round
};

struct Found {
  Summit summit;
  bool clear;  // whether BIC supports every component, so that more rows would find the same ones
};

Found search(const Likelihood& likelihood, Estimate start, const Search& how);

}  // namespace mmdkit::likelihood
