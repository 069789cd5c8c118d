// Runs for so many milliseconds. A comment names what each line calls, so any sample can be checked.

public class Busy {
    interface Shape { int area(int size); }
    static class Square implements Shape { public int area(int n) { return leaf(n); } } // leaf
    static class Line implements Shape { public int area(int n) { return n; } }
    static class Cube implements Shape { public int area(int n) { return deep(2, n); } } // deep
    static final Shape[] shapes = { new Square(), new Line(), new Cube() };
    static final int[] from = new int[99], to = new int[99];
    static Object kept;

    static int leaf(int n) { return n * 31 + 1; }
    static int deep(int depth, int n) { return depth > 0 ? deep(depth - 1, n) + 1 : leaf(n); } // deep leaf
    static int many(int a, int b, int c, int d, int e, int f, int g, int h) { return leaf(a + h); } // leaf
    static int planted(long n) { long sum = 1; while (n-- > 0) sum = sum * sum % 999983 + n; return (int)sum; }

    static int work(int n) {
        int sum = shapes[n % 3].area(n); // area
        sum += many(n, 2, 3, 4, 5, 6, 7, 8); // many
        System.arraycopy(from, 0, to, 0, n % 99); // arraycopy
        kept = new int[n % 9];
        return sum + planted(n % 40); // planted
    }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]), sum = 0;
        while (System.currentTimeMillis() < end)
            for (int n = 0; n < 9999; n++)
                sum += work(n); // work
        kept = sum;
    }
}
