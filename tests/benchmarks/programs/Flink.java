import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a script's INSERTs as one statement set, on a cluster in this JVM. Arguments: SETTINGS SCRIPT */
public class Flink {
    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        settings.load(Files.newBufferedReader(Path.of(arguments[0])));
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.newInstance()
                .withConfiguration(ConfigurationUtils.createConfiguration(settings)).build());
        StatementSet inserts = tables.createStatementSet();
        for (String statement : Files.readString(Path.of(arguments[1])).split(";\n")) {
            if (statement.startsWith("INSERT")) {
                inserts.addInsertSql(statement);
            } else if (statement.startsWith("CREATE TEMPORARY VIEW")) {
                // As a Table, a view is parsed once, and not again for each query that reads it.
                String[] words = statement.split("\\s+", 6);
                tables.createTemporaryView(words[3], tables.sqlQuery(words[5]));
            } else {
                tables.executeSql(statement);
            }
        }
        if (System.getenv("FLINK_EXPLAIN") != null) {
            System.out.println(inserts.explain());
        }
        TableResult job = inserts.execute();
        System.out.println("The job is submitted");
        job.await();
    }
}
