// Everything that ferry says to a person comes from the catalogues in this folder, which are
// compiled in. Any thread may render.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::help {

/// How parameters are named. Within Open MPI, btl_X is btl_ferry_X and btl is btl_ferry_components.
/// A catalogue has the plain names, and text from outside is never respelt.
enum class Spelling : std::uint8_t { plain, open_mpi };

/// Text that is safe to print: rendered from a catalogue, with all that came from outside escaped.
class Text {
public:
    Text() = default;
    /// Shows control characters and stray bytes as \xNN, and cuts what is absurdly long.
    static Text escape(std::string_view outside);
    /// The name of one of ferry's parameters.
    static Text parameter(std::string_view name);
    static Text join(const std::vector<Text>& parts, std::string_view separator);

    [[nodiscard]] const std::string& str(Spelling spelling = Spelling::plain) const noexcept {
        return spelling == Spelling::plain ? text_ : in_open_mpi_;
    }
    [[nodiscard]] bool empty() const noexcept { return text_.empty(); }

private:
    friend Text render(std::string_view topic, std::initializer_list<struct Argument> arguments);

    std::string text_;
    std::string in_open_mpi_;
};

struct Argument {
    Argument(const char* key, Text text) : name(key), value(std::move(text)) {}
    Argument(const char* key, std::string_view outside) : Argument(key, Text::escape(outside)) {}
    Argument(const char* key, std::integral auto number) : Argument(key, std::to_string(number)) {}

    const char* name;
    Text value;
};

/// The entry `[topic]`, with each `{name}` in it replaced.
Text render(std::string_view topic, std::initializer_list<Argument> arguments = {});

}  // namespace ferry::help
