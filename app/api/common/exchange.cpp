#include "app/api/common/exchange.h"

namespace tarn::api {
namespace {

class ReadyAnswer final : public Exchange {
 public:
  explicit ReadyAnswer(OrderedJson response) : response_(std::move(response)) {}

  std::vector<PreparedRequest> take_requests() override { return {}; }
  bool is_streamed() const override { return false; }
  Usage usage(std::span<const Completion> /*completions*/) const override { return {}; }
  OrderedJson whole(std::span<const Completion> /*completions*/) const override { return response_; }

  std::string open() override { return ""; }
  std::string add(Index /*request*/, const Event& /*event*/) override { return ""; }
  std::string close() override { return ""; }
  std::string fail(const Error& /*error*/) override { return ""; }

 private:
  OrderedJson response_;
};

}  // namespace

std::unique_ptr<Exchange> answer_at_once(OrderedJson response) {
  return std::make_unique<ReadyAnswer>(std::move(response));
}

}  // namespace tarn::api
