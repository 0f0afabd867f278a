// The tape: how ops record the way back from their outputs to their inputs.
#pragma once

#include <span>

#include "autograd/saved_tensor.h"

namespace qg {

bool is_grad_enabled();
void set_grad_enabled(bool enabled);

class NoGrad {
 public:
  NoGrad() : before_(is_grad_enabled()) { set_grad_enabled(false); }
  ~NoGrad() { set_grad_enabled(before_); }

 private:
  bool before_;
};

// Whether an op on these inputs has to be recorded. Undefined inputs are allowed.
template <class... Inputs>
bool tracks(const Inputs&... inputs) {
  return (inputs.requires_grad() || ...) && is_grad_enabled();
}

// Where an input's gradient goes: to the node that made it, to a leaf, or nowhere.
struct Edge {
  Ref<Node> node;
  Tensor leaf;
};

// A part of a contiguous tensor of shape `whole`.
struct Region {
  Shape whole;
  Window window;
};

// What a gradient function sees. It may leave a result broadcast or in another dtype: the engine
// sums and converts it to fit the input.
struct Backward {
  const Node& node;
  const Tensor& grad;
  std::span<const char> wanted;
  std::span<Tensor> results;
  // In place of a result: `grad` belongs to this region of input 0, and the rest of it gets zero.
  const Region*& region;

  bool wants(int input) const { return wanted[input]; }
  Tensor saved(int slot) const;
};

struct Node : Counted {
  ~Node() override;
  virtual void backward(const Backward& pass) const = 0;

  // Pass an undefined tensor for a slot that will not be needed.
  void save(std::span<const Tensor> tensors);
  void save(std::initializer_list<Tensor> tensors) { save({tensors.begin(), tensors.size()}); }
  void release_saved();

  const char* op;
  uint64_t sequence;  // greater than that of every node before it in the graph
  Shape shape;        // of the output
  DType dtype;
  RecycledVector<Edge> inputs;
  RecycledVector<SavedTensor> saved;
  Ref<WeakTensor> retains_grad_for;
};

inline Tensor Backward::saved(int slot) const { return node.saved[slot].get(node.op); }

Edge edge_to(const Tensor& tensor);

// Also brings a view's history up to date after a write to its base.
const Ref<Node>& grad_fn_of(const Tensor& tensor);

void connect(Node& node, const char* op, const Tensor& output, std::span<const Tensor> inputs);
void set_history(const Tensor& output, Ref<Node> node);

// `gradient(const Backward&)` fills in the results that are wanted. It must not capture tensors
// that have history: it reads values through `saved`.
template <class Gradient>
Ref<Node> make_node(const char* op, const Tensor& output, std::span<const Tensor> inputs,
                    Gradient gradient) {
  struct Closure final : Node {
    explicit Closure(Gradient gradient) : gradient(std::move(gradient)) {}
    void backward(const Backward& pass) const override { gradient(pass); }
    Gradient gradient;
  };
  Ref<Node> node(new Closure(std::move(gradient)));
  connect(*node, op, output, inputs);
  return node;
}

// Makes `gradient` the history of `output`: a new tensor, or one that was just written in place.
template <class Gradient>
Node& record(const char* op, const Tensor& output, std::span<const Tensor> inputs,
             Gradient gradient) {
  Ref<Node> node = make_node(op, output, inputs, std::move(gradient));
  Node& result = *node;
  set_history(output, std::move(node));
  return result;
}

template <class Gradient>
Node& record(const char* op, const Tensor& output, std::initializer_list<Tensor> inputs,
             Gradient gradient) {
  return record(op, output, std::span(inputs.begin(), inputs.size()), std::move(gradient));
}

}  // namespace qg
