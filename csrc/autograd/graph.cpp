#include "autograd/graph.h"

#include "autograd/views.h"

namespace qg {
namespace {

constinit thread_local bool grad_enabled = true;
uint64_t last_sequence = 0;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

// Frees the nodes behind this one in a loop: recursion would overflow the stack on a long chain.
Node::~Node() {
  RecycledVector<Ref<Node>> doomed;
  const auto adopt_inputs = [&](Node& node) {
    for (Edge& edge : node.inputs) {
      if (edge.node.is_only_reference()) doomed.push_back(std::move(edge.node));
      edge.node = nullptr;
    }
  };
  for (adopt_inputs(*this); !doomed.empty();) {
    const Ref<Node> node = std::move(doomed.back());
    doomed.pop_back();
    adopt_inputs(*node);
  }
}

void Node::save(std::span<const Tensor> tensors) {
  RecycledVector<SavedTensor>(tensors.size()).swap(saved);
  for (size_t i = 0; i < saved.size(); ++i) saved[i].hold(tensors[i]);
}

void Node::release_saved() {
  for (SavedTensor& tensor : saved) tensor.release();
}

const Ref<Node>& grad_fn_of(const Tensor& tensor) {
  if (tensor->base) refresh_view_history(tensor);
  return tensor->grad_fn;
}

Edge edge_to(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  if (const Ref<Node>& node = grad_fn_of(tensor)) return {node, {}};
  return {nullptr, tensor->requires_grad ? tensor : Tensor()};
}

void connect(Node& node, const char* op, const Tensor& output, std::span<const Tensor> inputs) {
  node.op = op;
  node.shape = output.shape();
  node.dtype = output.dtype();
  node.inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) node.inputs.push_back(edge_to(input));
  node.sequence = ++last_sequence;
}

void set_history(const Tensor& output, Ref<Node> node) {
  if (output->grad_fn) std::swap(node->retains_grad_for, output->grad_fn->retains_grad_for);
  output->grad_fn = std::move(node);
  output->requires_grad = true;
  if (output->base) record_write_through_view(output);
}

}  // namespace qg
