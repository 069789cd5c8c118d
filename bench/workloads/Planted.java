// See planted.py.

import java.lang.management.ManagementFactory;

public class Planted {
    static long planted(long count) {
        long total = 0;
        for (long i = 0; i < count; i++)
            total = (total + i * i) % 999983;
        return total;
    }

    static long descend(int depth, long count) { return depth > 0 ? descend(depth - 1, count) : planted(count); }

    public static void main(String[] arguments) {
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        if (descend(27, Long.parseLong(arguments[0])) >= 0)
            System.out.println(ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start);
    }
}
