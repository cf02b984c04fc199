import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/**
 * Works on in a heap that is nearly full.
 *
 * <p>Usage: {@code java Cramped}. For each number on standard input it fills the heap until that many
 * MiB are free, and prints a line. An {@code OutOfMemoryError} in its ordinary work ends it with 3.
 */
public final class Cramped {
    static final List<byte[]> KEPT = new ArrayList<>(200_000);
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Thread worker = new Thread(Cramped::work);
        worker.setDaemon(true);
        worker.setUncaughtExceptionHandler((thread, error) -> Runtime.getRuntime().halt(3));
        worker.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            long wanted = Long.parseLong(line) << 20;
            KEPT.clear();
            // Halving the distance never overshoots, so no other thread is starved on the way.
            for (long spare = free() - wanted; spare > 64 << 10; spare = free() - wanted) {
                for (long count = spare / 2 / 1024; count > 0; count--) {
                    KEPT.add(new byte[1008]);
                }
            }
            System.out.println("{}");
        }
    }

    static long free() {
        System.gc();
        Runtime runtime = Runtime.getRuntime();
        return runtime.maxMemory() - runtime.totalMemory() + runtime.freeMemory();
    }

    static void work() {
        while (true) {
            sink = new byte[10_000];
            java.util.concurrent.locks.LockSupport.parkNanos(2_000_000);
        }
    }
}
