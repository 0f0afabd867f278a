// Reads an optimizer's `param_groups` and `state` afresh at each step, so users can edit both.
#include "ops/optimizer.h"

#include "bindings/api.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

// The same literal always gives the same interned string.
py::handle key_for(const char* literal) {
  static std::vector<std::pair<const char*, py::handle>> keys;
  for (const auto& [known, key] : keys)
    if (known == literal) return key;
  return keys.emplace_back(literal, PyUnicode_InternFromString(literal)).second;
}

py::object find(py::handle dict, py::handle key) {
  if (!PyDict_Check(dict.ptr()))
    fail<TypeError>("step", "expected a dict in the optimizer, got ", type_name(dict));
  PyObject* const value = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (!value && PyErr_Occurred()) throw py::error_already_set();
  return py::reinterpret_borrow<py::object>(value);
}

struct Group {
  py::object entry(const char* name) const {
    py::object value = find(dict, key_for(name));
    if (!value) fail<ValueError>("step", "a parameter group lacks '", name, "'");
    return value;
  }
  static double as_number(const char* name, py::handle value) {
    const std::optional<Scalar> number = scalar_from(value);
    if (!number) fail<TypeError>("step", name, " must be a number, got ", type_name(value));
    return number->as<double>();
  }
  double number(const char* name) const { return as_number(name, entry(name)); }
  bool flag(const char* name) const { return number(name) != 0; }

  py::handle dict;
};

Hyperparameters options_from(UpdateRule rule, const Group& group) {
  Hyperparameters o = {.lr = group.number("lr"),
                       .weight_decay = group.number("weight_decay"),
                       .maximize = group.flag("maximize")};
  if (rule != UpdateRule::Sgd) o.eps = group.number("eps");
  switch (rule) {
    case UpdateRule::Sgd:
      o.momentum = group.number("momentum");
      o.dampening = group.number("dampening");
      o.nesterov = group.flag("nesterov");
      break;
    case UpdateRule::Adagrad:
      o.lr_decay = group.number("lr_decay");
      o.initial_accumulator_value = group.number("initial_accumulator_value");
      break;
    case UpdateRule::RmsProp:
      o.momentum = group.number("momentum");
      o.beta2 = group.number("alpha");
      o.centered = group.flag("centered");
      break;
    case UpdateRule::Adadelta:
      o.beta2 = group.number("rho");
      break;
    case UpdateRule::Adam:
      const py::tuple betas = group.entry("betas");
      o.beta1 = Group::as_number("betas", py::object(betas[0]));
      o.beta2 = Group::as_number("betas", py::object(betas[1]));
      o.amsgrad = group.flag("amsgrad");
      o.decoupled_weight_decay = group.flag("decoupled_weight_decay");
  }
  return o;
}

// State that a step creates. It is stored only once every parameter has passed its checks.
struct NewEntry {
  py::object parameter;
  const char* name;
  Tensor value;
};

ParameterState state_from(UpdateRule rule, const StateNames& names, double initial_value,
                          py::handle all_states, py::handle parameter,
                          std::vector<NewEntry>& new_entries) {
  ParameterState state = {*tensor_in(parameter), {}, {}};
  if (!names[0]) return state;
  const py::object dict = find(all_states, parameter);
  const auto entry = [&](const char* name, auto make) {
    const py::object existing = dict ? find(dict, key_for(name)) : py::object();
    if (existing && tensor_in(existing)) return *tensor_in(existing);
    if (existing && !existing.is_none())
      fail<TypeError>("step", "the state's ", name, " must be a tensor, got ", type_name(existing));
    state.is_new = true;
    new_entries.push_back({py::reinterpret_borrow<py::object>(parameter), name, make()});
    return new_entries.back().value;
  };
  const Tensor& like = state.parameter;
  if (rule != UpdateRule::Sgd)
    state.step = entry("step", [] { return filled({}, 0, DType::Float32, Device::Cpu); });
  for (int slot = 0; slot < kMaxUpdateStates; ++slot)
    if (names[slot])
      state.slots[slot] = entry(names[slot], [&] {
        return filled(like.shape(), initial_value, like.dtype(), like.device());
      });
  return state;
}

void step(UpdateRule rule, const py::list& groups, py::handle states) {
  OptimizerStep step(rule);
  std::vector<NewEntry> new_entries;
  for (const py::handle dict : groups) {
    const Group group = {dict};
    const Hyperparameters options = options_from(rule, group);
    const StateNames names = state_names(rule, options);
    for (const py::handle parameter : py::tuple(group.entry("params"))) {
      const Tensor* tensor = tensor_in(parameter);
      if (!tensor)
        fail<TypeError>("step", "expected tensors in 'params', got ", type_name(parameter));
      if (step.takes(*tensor))
        step.add(options, state_from(rule, names, options.initial_accumulator_value, states,
                                     parameter, new_entries));
    }
  }
  for (const auto& [parameter, name, value] : new_entries)
    states.attr("setdefault")(parameter, py::dict())[key_for(name)] = value;
  step.run();
}

}  // namespace

void bind_optimizer(const Api& api) {
  const std::pair<const char*, UpdateRule> rules[] = {{"sgd_step", UpdateRule::Sgd},
                                                      {"adagrad_step", UpdateRule::Adagrad},
                                                      {"rmsprop_step", UpdateRule::RmsProp},
                                                      {"adadelta_step", UpdateRule::Adadelta},
                                                      {"adam_step", UpdateRule::Adam}};
  for (const auto& [op, rule] : rules)
    api.function(op, [rule = rule](const py::list& groups, py::handle states) {
      step(rule, groups, states);
    });
}

}  // namespace qg::bindings
