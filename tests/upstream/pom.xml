<?xml version="1.0" encoding="UTF-8"?>
<!-- The plugin that Kafka Connect loads. Any change to this file makes a new cache directory. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tailwatch</groupId>
  <artifactId>test-connector</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.6.3.Final</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <groupId>org.apache.maven.plugins</groupId>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
