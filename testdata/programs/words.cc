// words MS: containers, strings and exceptions, for that much CPU time.
#include <algorithm>
#include <ctime>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace words {

__attribute__((noipa)) void check(const std::string &word)
{
	if (word == "a rather long word 1008")
		throw std::invalid_argument(word);
}

__attribute__((noipa)) size_t count(int seed)
{
	std::map<std::string, int> counts;
	std::vector<std::string> all;

	for (int i = 0; i < 2000; i++) {
		all.push_back("a rather long word " + std::to_string(i * seed % 1009));
		try {
			check(all.back());
			counts[all.back()]++;
		} catch (const std::invalid_argument &) {
			all.pop_back();
		}
	}
	std::sort(all.begin(), all.end());
	return counts.size();
}

}

int main(int, char **argv)
{
	for (int seed = 1; std::clock() / (CLOCKS_PER_SEC / 1000) < std::stol(argv[1]); seed++)
		words::count(seed);
}
