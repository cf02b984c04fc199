package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.zip.GZIPOutputStream;
import org.apache.commons.dbcp2.BasicDataSource;

/** The shop's one page, with one trouble planted in it. A comment that starts with a trouble's name marks its line. */
final class Orders {
    private final String trouble;
    private final BasicDataSource database = new BasicDataSource();
    private final AtomicInteger requests = new AtomicInteger();
    private final Queue<Object> kept = new ConcurrentLinkedQueue<>();
    private final Semaphore partnerCalls = new Semaphore(1);
    private final Object stock = new Object();
    private final Object ledger = new Object();
    private final Object[] sessions = new Object[150];

    Orders(String trouble) throws SQLException {
        this.trouble = trouble;
        database.setUrl("jdbc:h2:mem:shop;DB_CLOSE_DELAY=-1");
        database.setMaxTotal(trouble.equals("pool") ? 2 : 16);
        try (Connection connection = database.getConnection()) {
            connection.createStatement().execute(
                    "create table orders (id int primary key, item varchar, cents int)"
                            + " as select x, 'item ' || x, x * 7 from system_range(1, 2000)");
        }
    }

    List<Map<String, Object>> page(int first) throws SQLException, IOException, InterruptedException {
        List<Map<String, Object>> rows = load(first);
        int request = requests.incrementAndGet();
        switch (trouble) {
            case "format" -> rows.forEach(row -> label(row, 20));
            case "humongous" -> export(rows);
            case "explicit-gc" -> cleanUp(request);
            case "promotion" -> sessions[request % sessions.length] = new byte[1000][200];
            case "out-of-memory" -> kept.add(new byte[20_000]);
            case "monitor" -> quote(request);
            case "semaphore" -> callPartner();
            case "deadlock" -> transfer(request % 2 == 0 ? stock : ledger, request % 2 == 0 ? ledger : stock);
            case "direct" -> kept.add(ByteBuffer.allocateDirect(32 << 10)); // direct
            case "deflater" -> kept.add(new GZIPOutputStream(new ByteArrayOutputStream())); // deflater
            default -> { }
        }
        return rows;
    }

    private List<Map<String, Object>> load(int first) throws SQLException, InterruptedException {
        List<Map<String, Object>> rows = new ArrayList<>();
        try (Connection connection = database.getConnection(); // pool
                PreparedStatement select = connection.prepareStatement("select * from orders where id between ? and ?")) {
            select.setInt(1, first);
            select.setInt(2, first + 20);
            for (ResultSet row = select.executeQuery(); row.next(); ) {
                rows.add(Map.of("id", row.getInt(1), "item", row.getString(2), "cents", row.getInt(3)));
            }
            if (trouble.equals("pool")) {
                Thread.sleep(40);
            }
        }
        return rows;
    }

    private static void label(Map<String, Object> row, int copies) {
        for (int copy = 0; copy < copies; copy++) {
            String.format("%s, %08d, copy %d", row.get("item"), row.get("cents"), copy); // format
        }
    }

    private static void export(Object rows) throws IOException {
        new ObjectMapper().writeValue(new ByteArrayOutputStream(1 << 20), rows); // humongous
    }

    private static void cleanUp(int request) {
        if (request % 50 == 0) {
            System.gc(); // explicit-gc
        }
    }

    private void quote(int request) throws InterruptedException {
        if (request % 10 == 0) {
            refreshRates();
        }
        synchronized (ledger) {
            ledger.hashCode();
        }
    }

    private void refreshRates() throws InterruptedException {
        synchronized (ledger) {
            Thread.sleep(150); // monitor
        }
    }

    private void callPartner() throws InterruptedException {
        partnerCalls.acquire(); // semaphore
        Thread.sleep(20);
        partnerCalls.release();
    }

    private static void transfer(Object from, Object to) throws InterruptedException {
        synchronized (from) {
            Thread.sleep(20);
            synchronized (to) { // deadlock
                to.hashCode();
            }
        }
    }
}
