#include "autograd/graph.h"

#include "autograd/views.h"

namespace qg {
namespace {

thread_local bool grad_enabled = true;
uint64_t last_sequence = 0;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

// Frees the nodes behind this one in a loop: recursion would overflow the stack on a long chain.
Node::~Node() {
  std::vector<std::shared_ptr<Node>> doomed;
  const auto adopt_inputs = [&](Node& node) {
    for (Edge& edge : node.inputs) {
      if (edge.node.use_count() == 1) doomed.push_back(std::move(edge.node));
      edge.node.reset();
    }
  };
  for (adopt_inputs(*this); !doomed.empty();) {
    const std::shared_ptr<Node> node = std::move(doomed.back());
    doomed.pop_back();
    adopt_inputs(*node);
  }
}

void Node::save(std::span<const Tensor> tensors) {
  saved = std::make_unique<SavedTensor[]>(tensors.size());
  saved_count = tensors.size();
  for (size_t i = 0; i < saved_count; ++i) saved[i].hold(tensors[i]);
}

void Node::release_saved() {
  for (size_t i = 0; i < saved_count; ++i) saved[i].release();
}

const std::shared_ptr<Node>& grad_fn_of(const Tensor& tensor) {
  if (tensor->base) refresh_view_history(tensor);
  return tensor->grad_fn;
}

Edge edge_to(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  if (const std::shared_ptr<Node>& node = grad_fn_of(tensor)) return {node, {}};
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

void set_history(const Tensor& output, std::shared_ptr<Node> node) {
  if (output->grad_fn) node->retains_grad_for.swap(output->grad_fn->retains_grad_for);
  output->grad_fn = std::move(node);
  output->requires_grad = true;
  if (output->base) record_write_through_view(output);
}

}  // namespace qg
