// Spends three seconds, most of them in one method. Its caller stays too cold to inline it.
import java.util.TreeMap;

public class Planted {
	static long planted(long n) {
		long sum = 0;
		while (n-- > 0)
			sum = (sum + n * n) % 999983;
		return sum;
	}

	static int index() {
		TreeMap<String, Integer> records = new TreeMap<>();
		for (int id = 0; id < 20_000; id++)
			records.put("item " + id, id);
		return records.size();
	}

	public static void main(String[] arguments) {
		long end = System.nanoTime() + 3_000_000_000L, sum = 0;
		while (System.nanoTime() < end)
			sum += index() + planted(20_000_000);
		System.out.println(sum);
	}
}
