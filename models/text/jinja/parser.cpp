#include "models/text/jinja/parser.h"

#include <algorithm>

#include "models/text/jinja/expression_parser.h"

namespace tarn::jinja {
namespace {

bool mentions(const Node& node, TextView variable) {
  spend_steps(1);
  if (node.kind == Node::kVariable) return node.name() == variable;
  return std::ranges::any_of(node.children, [&](const Node& child) { return mentions(child, variable); });
}

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Stops inside the first tag that begins with one of `closers`.
  Node body(Words closers) {
    const Descent descent;
    Node node = make(Node::kBody, line(), {});
    while (peek().kind != Lexeme::kEnd) {
      if (accept(U"{%")) {
        if (is_at(closers)) return node;
        add(node, statement());
        expect(U"%}");
      } else if (accept(U"{{")) {
        add(node, print(expressions()));
        expect(U"}}");
      } else {
        add(node, print(literal(take().value)));
      }
    }
    if (closers.size() > 0) fail(quote(*closers.begin()));
    return node;
  }

 private:
  static Node print(Node value) {
    const int start = value.line;
    return make(Node::kPrint, start, {}, std::move(value));
  }

  Node block(Words closers) {
    accept(U":");
    expect(U"%}");
    return body(closers);
  }

  Node last_block(TextView closer) {
    Node node = block({closer});
    expect(closer);
    return node;
  }

  // A block whose output becomes a value. No loop can be left from inside it.
  Node captured_block(TextView closer) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    Node node = last_block(closer);
    is_in_loop_ = was_in_loop;
    return node;
  }

  Node statement() {
    const int start = line();
    if (accept(U"if")) return if_statement();
    if (accept(U"for")) return for_statement();
    if (accept(U"set")) return set_statement();
    if (accept(U"with")) return with_statement();
    if (accept(U"macro")) return macro_statement();
    if (accept(U"call")) return print(call_block());
    if (accept(U"filter")) return print(filtered_block(true, U"endfilter"));
    if (accept(U"generation")) return print(make(Node::kCapture, start, {}, captured_block(U"endgeneration")));
    if (accept(U"print")) return print(expression());
    if (is_in_loop_ && accept(U"break")) return make(Node::kBreak, start, {});
    if (is_in_loop_ && accept(U"continue")) return make(Node::kContinue, start, {});
    const bool is_stray = peek().spelling.starts_with(U"end") || is_at({U"else", U"elif", U"break", U"continue"});
    throw Error(fmt::format("the tag {} is not {}", quote(word().text()), is_stray ? "expected here" : "supported"));
  }

  Node condition() {
    return tuple([this] { return binary(kOr); });
  }

  Node target() {
    const Descent descent;
    return tuple([this] {
      if (accept(U"(")) {
        Node inner = target();
        expect(U")");
        return inner;
      }
      Node variable = make(Node::kVariable, line(), {});
      variable.value = word();
      return accept(U".") ? make(Node::kAttribute, line(), word(), std::move(variable)) : std::move(variable);
    });
  }

  Node if_statement() {
    Node node = make(Node::kIf, line(), {});
    do {
      add(node, condition());
      add(node, block({U"endif", U"elif", U"else"}));
    } while (accept(U"elif"));
    if (accept(U"else")) {
      add(node, literal(true));
      add(node, block({U"endif"}));
    }
    expect(U"endif");
    return node;
  }

  Node for_statement() {
    Node node = make(Node::kFor, line(), {});
    add(node, target());
    expect(U"in");
    add(node, condition());
    add(node, accept(U"if") ? expression() : literal(true));
    node.value = accept(U"recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    add(node, block({U"endfor", U"else"}));
    is_in_loop_ = was_in_loop;
    add(node, accept(U"else") ? block({U"endfor"}) : make(Node::kBody, line(), {}));
    expect(U"endfor");
    return node;
  }

  Node set_statement() {
    Node node = make(Node::kSet, line(), {});
    add(node, target());
    add(node, accept(U"=") ? expressions() : filtered_block(accept(U"|"), U"endset"));
    return node;
  }

  Node with_statement() {
    Node node = make(Node::kWith, line(), {});
    while (!is_at({U"%}"})) {
      if (!node.children.empty()) expect(U",");
      add(node, target());
      expect(U"=");
      add(node, expression());
    }
    add(node, last_block(U"endwith"));
    return node;
  }

  // The filters are written before the block, but apply to it.
  Node filtered_block(bool has_filter, TextView closer) {
    if (!has_filter) return make(Node::kCapture, line(), {}, captured_block(closer));
    std::vector<Node> links;
    do {
      links.push_back(filter(literal({})));
    } while (accept(U"|"));
    Node node = filtered_block(false, closer);
    for (Node& outer : links) {
      outer.height = std::max(outer.height, check_depth(node.height + 1));
      outer.children[0] = std::move(node);
      node = std::move(outer);
    }
    return node;
  }

  Node parameters() {
    Node node = make(Node::kMacro, line(), {});
    if (!accept(U"(")) return node;
    each_until(U")", [&] {
      const Value name = word();
      add(node,
          make(Node::kKeyword, line(), name, accept(U"=") ? expression() : literal(Undefined{*name.get<String>()})));
    });
    return node;
  }

  // A macro accepts extra arguments, or a caller, only if its body mentions them.
  Node with_body(Node macro, TextView closer) {
    Node inner = captured_block(closer);
    for (const TextView name : {U"caller", U"varargs", U"kwargs"}) {
      if (mentions(inner, name)) add(macro, make(Node::kVariable, line(), name));
    }
    add(macro, std::move(inner));
    return macro;
  }

  Node macro_statement() {
    Node name = make(Node::kVariable, line(), word());
    return make(Node::kSet, line(), {}, std::move(name), with_body(parameters(), U"endmacro"));
  }

  Node call_block() {
    Node caller = parameters();
    Node call = expression();
    if (call.kind != Node::kCall) fail("a call");
    add(call, make(Node::kKeyword, line(), U"caller", with_body(std::move(caller), U"endcall")));
    return call;
  }

  bool is_in_loop_ = false;
};

}  // namespace

Node parse(const std::vector<Lexeme>& lexemes, int& line) { return Parser(lexemes, line).body({}); }

}  // namespace tarn::jinja
