#include "models/text/jinja/evaluator.h"

#include <map>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

// The template has one, and so has each call, captured block, `with`, and turn of a loop.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(TextView name, Value value) {
    spend_reading(name.size());
    variables_.insert_or_assign(name, std::move(value));
  }

  Value get(const Node& variable) const {
    for (const Scope* scope = this; scope; scope = scope->outer_) {
      spend_reading(variable.name().size());
      if (const auto found = scope->variables_.find(variable.name()); found != scope->variables_.end()) {
        return found->second;
      }
    }
    return Undefined{*variable.value.get<String>()};
  }

  // For macros. The scope holds them, so owning it in turn would make a cycle.
  std::weak_ptr<const Scope*> handle() {
    if (!handle_) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  const Scope* outer_;
  std::map<TextView, Value> variables_;
  std::shared_ptr<const Scope*> handle_;
};

const Scope* scope_of(const std::weak_ptr<const Scope*>& handle) {
  if (handle.expired()) throw Error("calling a macro or a loop after its block has ended is not supported");
  return *handle.lock();
}

// The state behind `loop`. An item is put to the loop's condition only when it is needed, as the body may change
// what the condition reads.
struct Loop {
  Value candidates;
  std::function<bool(const Value&)> accepts;
  int depth = 0;
  size_t index = 0;
  size_t examined = 0;
  Items items = {};

  bool has(size_t i) {
    while (i >= items.size() && examined < candidates.size()) {
      const Value& item = candidates.get<Sequence>()->items[examined++];
      if (accepts(item)) items.push_back(item);
    }
    return i < items.size();
  }

  size_t length() {
    has(kMaxItems);
    return items.size();
  }

  Value attribute(TextView name) {
    if (name == U"index0") return index;
    if (name == U"index") return index + 1;
    if (name == U"first") return index == 0;
    if (name == U"last") return !has(index + 1);
    if (name == U"length") return length();
    if (name == U"revindex") return length() - index;
    if (name == U"revindex0") return length() - index - 1;
    if (name == U"previtem" && index > 0) return items[index - 1];
    if (name == U"nextitem" && has(index + 1)) return items[index + 1];
    if (name == U"depth0") return depth;
    if (name == U"depth") return depth + 1;
    if (name == U"changed") throw Error("'loop.changed' is not supported");
    if (name != U"cycle") return Undefined{*Value(name).get<String>()};
    return Object{[turn = index](Arguments& arguments) {
      const Items choices = arguments.take_rest().positional;
      if (choices.empty()) throw Error("'loop.cycle' has nothing to cycle through");
      return choices[turn % choices.size()];
    }};
  }
};

class Evaluator {
 public:
  explicit Evaluator(int& line) : line_(line) {}

  Text capture(const Node& body, Scope& scope) {
    Text out;
    run(body, scope, out);
    return out;
  }

 private:
  enum class Flow { kOnward, kBreak, kContinue };

  Flow run(const Node& node, Scope& scope, Text& out) {
    const Descent descent;
    line_ = node.line;
    switch (node.kind) {
      case Node::kBody:
        for (const Node& statement : node.children) {
          if (const Flow flow = run(statement, scope, out); flow != Flow::kOnward) return flow;
        }
        break;
      case Node::kIf:
        for (size_t i = 0; i < node.children.size(); i += 2) {
          if (evaluate(node[i], scope).is_true()) return run(node[i + 1], scope, out);
        }
        break;
      case Node::kPrint: append(out, str(evaluate(node[0], scope)).text()); break;
      case Node::kSet: assign(node[0], evaluate(node[1], scope), scope); break;
      case Node::kFor: return run_loop(node, evaluate(node[1], scope), 0, scope, out);
      case Node::kWith: return run_with(node, scope, out);
      default: return node.kind == Node::kBreak ? Flow::kBreak : Flow::kContinue;
    }
    return Flow::kOnward;
  }

  static void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == Node::kVariable) return scope.set(target.name(), value);
    if (target.kind == Node::kAttribute) {
      const Value owner = scope.get(target[0]);
      if (!owner.is<Namespace*>()) owner.refuse("a namespace");
      return store((*owner.get<Namespace*>())->entries, target.value, value);
    }
    const Items items = value.items();
    const size_t wanted = target.children.size();
    if (items.size() != wanted) throw Error(fmt::format("expected {} values to unpack, not {}", wanted, items.size()));
    for (size_t i = 0; i < wanted; ++i) assign(target[i], items[i], scope);
  }

  Flow run_with(const Node& node, Scope& scope, Text& out) {
    Scope inner(&scope);
    for (size_t i = 0; i + 1 < node.children.size(); i += 2) assign(node[i], evaluate(node[i + 1], scope), inner);
    return run(node.children.back(), inner, out);
  }

  Flow run_loop(const Node& node, const Value& source, int depth, Scope& scope, Text& out) {
    const auto accepts = [this, &node, home = scope.handle()](const Value& item) {
      if (node[2].kind == Node::kLiteral) return node[2].value.is_true();
      Scope inner(scope_of(home));
      assign(node[0], item, inner);
      return evaluate(node[2], inner).is_true();
    };
    const auto loop = std::make_shared<Loop>(Loop{source.items(), accepts, depth});
    const auto recurse = [this, &node, depth, home = scope.handle()](Arguments& arguments) {
      if (!node.value.is_true()) throw Error("a loop that is not marked 'recursive' is called");
      Scope inner(scope_of(home));
      Text text;
      run_loop(node, arguments.take(U"iterable"), depth + 1, inner, text);
      return Value(std::move(text));
    };
    const Value variable(Object{recurse, [loop](TextView name) { return loop->attribute(name); }}, loop->candidates);
    bool has_finished_a_turn = false;  // Jinja runs `else` even after turns that `break` or `continue` cut short
    for (size_t i = 0; loop->has(i); ++i) {
      Scope inner(&scope);
      loop->index = i;
      inner.set(U"loop", variable);
      assign(node[0], Value(loop->items[i]), inner);
      const Flow flow = run(node[3], inner, out);
      if (flow == Flow::kBreak) break;
      has_finished_a_turn |= flow == Flow::kOnward;
    }
    Scope inner(&scope);
    return has_finished_a_turn ? Flow::kOnward : run(node[4], inner, out);
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Descent descent;
    const int outer_line = std::exchange(line_, node.line);
    Value value = node.kind == Node::kLiteral    ? node.value
                  : node.kind == Node::kVariable ? scope.get(node)
                                                 : compound(node, scope);
    line_ = outer_line;
    return value;
  }

  Value compound(const Node& node, Scope& scope) {
    switch (node.kind) {
      case Node::kList: return operands(node, scope);
      case Node::kTuple: return {operands(node, scope), Sequence::kTuple};
      case Node::kDict: return dict(operands(node, scope));
      case Node::kMacro: return macro(node, scope);
      case Node::kCapture: {
        Scope inner(&scope);
        return capture(node[0], inner);
      }
      default: return operate(node, evaluate(node[0], scope), scope);
    }
  }

  Value operate(const Node& node, const Value& first, Scope& scope) {
    switch (node.kind) {
      case Node::kAttribute: return attribute(first, node.value);
      case Node::kSubscript: return subscript(first, evaluate(node[1], scope));
      case Node::kSlice: {
        const Items bounds = operands(node, scope, 1);
        return slice(first, bounds[0], bounds[1], bounds[2]);
      }
      case Node::kCall: return call(first, arguments_of(node, scope));
      case Node::kFilter: return apply_filter(node.name(), first, arguments_of(node, scope));
      case Node::kTest: return apply_test(node.name(), first, arguments_of(node, scope));
      case Node::kArithmetic: return arithmetic(node.name(), first, evaluate(node[1], scope));
      case Node::kLogical: return first.is_true() == (node.name() == U"or") ? first : evaluate(node[1], scope);
      case Node::kComparison: return compare_chain(node, first, scope);
      case Node::kConditional: return evaluate(node[first.is_true() ? 1 : 2], scope);
      default: return unary(node.name(), first);
    }
  }

  Items operands(const Node& node, Scope& scope, size_t from = 0) {
    Items items;
    for (size_t i = from; i < node.children.size(); ++i) items.push_back(evaluate(node[i], scope));
    return items;
  }

  static Entries dict(const Items& keys_and_values) {
    Entries entries;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) store(entries, keys_and_values[i], keys_and_values[i + 1]);
    return entries;
  }

  static Value unary(TextView symbol, const Value& operand) {
    if (symbol == U"not") return !operand.is_true();
    return symbol == U"-" ? negate(operand) : negate(negate(operand));
  }

  bool compare_chain(const Node& node, Value left, Scope& scope) {
    for (size_t i = 1; i < node.children.size(); ++i) {
      Value right = evaluate(node[i][0], scope);
      if (!compare(node[i].name(), left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments_of(const Node& node, Scope& scope) {
    Arguments arguments;
    for (size_t i = 1; i < node.children.size(); ++i) {
      const bool is_named = node[i].kind == Node::kKeyword;
      const Value value = evaluate(is_named ? node[i][0] : node[i], scope);
      if (!is_named) {
        arguments.positional.push_back(value);
      } else if (node[i].name() == U"*") {
        for (const Value& item : value.items()) arguments.positional.push_back(item);
        spend_bytes(arguments.positional.size() * sizeof(Value));
      } else if (node[i].name() == U"**") {
        for (const auto& [key, item] : value.entries()) store(arguments.keywords, key, item);
      } else {
        store(arguments.keywords, node[i].value, value);
      }
    }
    return arguments;
  }

  Value macro(const Node& node, Scope& scope) {
    return Object{[this, &node, home = scope.handle()](Arguments& arguments) {
      Scope inner(scope_of(home));
      for (size_t i = 0; i + 1 < node.children.size(); ++i) inner.set(node[i].name(), bind(node[i], arguments, inner));
      return Value(capture(node.children.back(), inner));
    }};
  }

  Value bind(const Node& parameter, Arguments& arguments, Scope& scope) {
    if (parameter.kind == Node::kKeyword) {
      const std::optional<Value> given = arguments.take_optional(parameter.name());
      return given ? *given : evaluate(parameter[0], scope);
    }
    if (parameter.name() == U"caller") return arguments.take_keyword(U"caller").value_or(scope.get(parameter));
    if (parameter.name() == U"kwargs") return std::exchange(arguments.keywords, {});
    Arguments rest = arguments.take_rest();
    arguments.keywords = std::move(rest.keywords);
    return {std::move(rest.positional), Sequence::kTuple};
  }

  int& line_;
};

}  // namespace

Text evaluate(const Node& body, const Entries& variables, int& line) {
  Scope scope(nullptr);
  for (const auto& [name, value] : variables) scope.set(name.text(), value);
  return Evaluator(line).capture(body, scope);
}

}  // namespace tarn::jinja
