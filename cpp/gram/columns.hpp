// The evidence that one column differs between the sides of each split, from counts in its cells.
//
// It is the log of a mean of Bayes factors. A departure in ν directions, with log likelihood ratio
// G (half of χ²) and a Gaussian prior of λ times the null variance, has the log Bayes factor
// G λ / (1 + λ) − ν log(1 + λ) / 2. Three kinds of departure share the prior, and an ordered column
// has a fourth: in one cell, in all cells, at one cut, and along smooth functions of the rank.
#pragma once

#include <cstdint>
#include <vector>

#include "gram/splits.hpp"

namespace mmdkit::gram {

struct Column {
  const std::uint8_t* cell;  // (rows,), each under `cells`
  Index cells;
  Index ordered;  // the first cells, which lie in rising order; zero for categories
  const double*
      basis;  // (features, cells): orthonormal over the rows, of mean zero, smoothest first
  Index features;
};

// `bin` gives each row's unit in `splits`. Writes (columns, splits).
void column_scores(const std::vector<Column>& columns, const std::vector<Index>& bin,
                   const Splits& splits, double* scores);

}  // namespace mmdkit::gram
