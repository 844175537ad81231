#include "stream/moments.hpp"

#include <algorithm>
#include <atomic>
#include <memory>

#include "parallel/blocks.hpp"
#include "simd/stream_ops.hpp"
#include "stream/plan.hpp"

namespace mmdkit::stream {
namespace {

Index page_lanes(Index block_size) { return padded(ceil_div(2 * simd::kMaxPageLanes, block_size)); }

// Where each sum starts in one flat vector.
struct Layout {
  Layout(Index count, Index dim)
      : fourth(count),
        lagged(2 * count),
        nonzero(3 * count),
        products(4 * count),
        pair_products(products + count * count),
        serial(pair_products + count * count),
        size(serial + 2 * simd::kSerialSums * dim * kPad) {}

  Index fourth, lagged, nonzero, products, pair_products, serial, size;
};

// One thread's buffers, and the walk over a page.
class PageReader {
 public:
  PageReader(const Plan& plan, const Rows& rows, const double* scaling)
      : plan_(plan),
        rows_(rows),
        scaling_(scaling),
        layout_(plan.kernels, rows.dim),
        shape_{0, rows.block_size, rows.dim, page_lanes(rows.block_size)} {
    const Index lanes = shape_.lanes;
    const Index page = shape_.slots * shape_.dim * lanes;
    const Index size = 2 * page + (4 + 2 * plan.kernels) * lanes + plan.kernels;
    buffer_.resize(size + kPad);
    void* start = buffer_.data();
    std::size_t space = buffer_.size() * sizeof(double);
    x_ = static_cast<double*>(
        std::align(kPad * sizeof(double), size * sizeof(double), start, space));
    y_ = x_ + page;
    r2_ = y_ + page;
    h_ = r2_ + 4 * lanes;
    pair_h_ = h_ + plan.kernels * lanes;
    unused_counts_ = pair_h_ + plan.kernels * lanes;
  }

  // Returns whether the page's values are all finite.
  bool add(Index page, double* sums, const std::atomic<bool>& stop) {
    const Index first = page * shape_.lanes;
    const Index width = shape_.slots * shape_.dim;
    shape_.blocks = std::min(shape_.lanes, rows_.blocks - first);
    const Index next = first + 2 * shape_.lanes <= rows_.blocks ? first + shape_.lanes : first;
    if (!read(0, rows_.x + first * width, rows_.x + next * width, x_, sums)) return false;
    if (!read(1, rows_.y + first * width, rows_.y + next * width, y_, sums)) return false;
    if (shape_.slots == 2) {
      add_pair(0, 1, h_, sums);
    } else {
      average_pairs(sums, stop);
    }
    for (Index k = 0; k < plan_.kernels; ++k) {
      ops_.add_powers(shape_, h_ + k * shape_.lanes, sums[k], sums[layout_.fourth + k],
                      sums[layout_.lagged + k]);
    }
    return true;
  }

 private:
  bool read(Index sample, const double* rows, const double* upcoming, double* page, double* sums) {
    if (!ops_.fill_page(shape_, rows, upcoming, page)) return false;
    if (scaling_ == nullptr) return true;
    const Index dim = shape_.dim;
    const double* centre = scaling_ + 2 * sample * dim;
    ops_.add_serial(shape_, page, centre, centre + dim,
                    upcoming + shape_.blocks * shape_.slots * dim / 2,
                    sums + layout_.serial + sample * simd::kSerialSums * dim * kPad);
    return true;
  }

  void add_pair(Index slot, Index other_slot, double* h, double* sums) {
    const Index lanes = shape_.lanes;
    std::fill_n(h, plan_.kernels * lanes, 0.0);
    for (const auto& [metric, terms] : plan_.groups) {
      ops_.distances(shape_, metric, x_, y_, slot, other_slot, r2_);
      for (const Plan::Term& term : terms) {
        ops_.add_h(term.profile, term.factor, term.weight, r2_, lanes, h + term.kernel * lanes);
      }
    }
    ops_.add_products(h, plan_.kernels, lanes, sums + layout_.pair_products,
                      sums + layout_.nonzero);
  }

  void average_pairs(double* sums, const std::atomic<bool>& stop) {
    const Index size = plan_.kernels * shape_.lanes;
    const double share = 2.0 / (shape_.slots * (shape_.slots - 1));
    std::fill_n(h_, size, 0.0);
    for (Index slot = 1; slot < shape_.slots && !stop; ++slot) {
      for (Index other_slot = 0; other_slot < slot; ++other_slot) {
        add_pair(slot, other_slot, pair_h_, sums);
        for (Index i = 0; i < size; ++i) h_[i] += share * pair_h_[i];
      }
      if (slot % 16 == 0) parallel::poll_interrupt();  // a page of large blocks can take seconds
    }
    ops_.add_products(h_, plan_.kernels, shape_.lanes, sums + layout_.products, unused_counts_);
  }

  const simd::StreamOps& ops_ = *simd::active().stream;
  const Plan& plan_;
  const Rows& rows_;
  const double* scaling_;
  Layout layout_;
  simd::PageShape shape_;
  std::vector<double> buffer_;
  double *x_, *y_, *r2_, *h_, *pair_h_, *unused_counts_;
};

std::vector<double> symmetric(const double* lower, Index count) {
  std::vector<double> matrix(count * count);
  for (Index a = 0; a < count; ++a) {
    for (Index b = 0; b <= a; ++b)
      matrix[a * count + b] = matrix[b * count + a] = lower[a * count + b];
  }
  return matrix;
}

}  // namespace

Index page_rows(Index block_size) { return page_lanes(block_size) * block_size; }

Moments sum_moments(const std::vector<Kernel>& kernels, const Rows& rows, const double* scaling) {
  const Plan plan(kernels);
  const Layout at(plan.kernels, rows.dim);
  const Index lanes = page_lanes(rows.block_size);
  const Index pages = ceil_div(rows.blocks, lanes);
  const double page_cost =
      0.5 * lanes * rows.block_size * (rows.dim + (rows.block_size - 1) * plan.pair_cost);
  // A task is long enough to repay its partial sums, and short enough to share out evenly.
  const double task_cost = std::max(std::min(pages * page_cost / 32, 1e6), 20e3 + 10.0 * at.size);
  const Index task_pages = 1 + static_cast<Index>(task_cost / page_cost);

  std::vector<std::unique_ptr<PageReader>> readers(parallel::thread_count());
  std::atomic<bool> stop{false};  // set by a value that is not finite, or by an interrupt
  const auto read_pages = [&](Index task, int thread, double* partial) {
    if (!readers[thread]) readers[thread] = std::make_unique<PageReader>(plan, rows, scaling);
    const Index end = std::min(pages, (task + 1) * task_pages);
    try {
      for (Index page = task * task_pages; page < end && !stop; ++page) {
        if (!readers[thread]->add(page, partial, stop)) stop = true;
      }
    } catch (...) {
      stop = true;
      throw;
    }
  };
  const std::vector<double> sums =
      parallel::sum_blocks(ceil_div(pages, task_pages), at.size, pages * page_cost, read_pages);

  const double* flat = sums.data();
  std::vector<double> serial(2 * simd::kSerialSums * rows.dim);
  for (Index i = 0; i < at.size - at.serial; ++i) serial[i / kPad] += flat[at.serial + i];
  return {!stop,
          {flat, flat + at.fourth},
          {flat + at.fourth, flat + at.lagged},
          {flat + at.lagged, flat + at.nonzero},
          {flat + at.nonzero, flat + at.products},
          symmetric(flat + (rows.block_size == 2 ? at.pair_products : at.products), plan.kernels),
          symmetric(flat + at.pair_products, plan.kernels),
          serial};
}

}  // namespace mmdkit::stream
