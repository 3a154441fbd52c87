package com.flaredb.conformance;

import io.github.classgraph.AnnotationClassRef;
import io.github.classgraph.ClassGraph;
import io.github.classgraph.ClassInfo;
import io.github.classgraph.ScanResult;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.apache.beam.sdk.testing.ValidatesRunner;
import org.junit.Test;
import org.junit.experimental.categories.Categories.CategoryFilter;
import org.junit.experimental.categories.Category;
import org.junit.runner.Description;
import org.junit.runner.Request;

/** The ValidatesRunner tests in Beam's tests jar, named {@code CLASS.METHOD}. */
final class Suite {
  private Suite() {}

  static Set<String> names() {
    Set<String> names = new TreeSet<>();
    try (ScanResult scan =
        new ClassGraph().acceptJars("beam-sdks-java-core-*").enableAllInfo().scan()) {
      for (ClassInfo each : scan.getClassesWithMethodAnnotation(Test.class)) {
        // Only these are loaded: the other classes need libraries that are not on the classpath.
        if (!each.isAbstract() && validatesRunner(each)) {
          collect(Request.aClass(each.loadClass()).getRunner().getDescription(), names);
        }
      }
    }
    return names;
  }

  static Request find(String name) throws ClassNotFoundException {
    int dot = name.lastIndexOf('.');
    return Request.method(Class.forName(name.substring(0, dot)), name.substring(dot + 1));
  }

  static boolean isIn(Request test, Class<?> category) {
    return CategoryFilter.include(category).shouldRun(test.getRunner().getDescription());
  }

  private static boolean validatesRunner(ClassInfo tests) {
    return Stream.concat(
            Stream.of(tests.getAnnotationInfo(Category.class)),
            tests.getMethodInfo().stream().map(method -> method.getAnnotationInfo(Category.class)))
        .filter(Objects::nonNull)
        .flatMap(found -> Stream.of((Object[]) found.getParameterValues().getValue("value")))
        .map(category -> ((AnnotationClassRef) category).loadClass())
        .anyMatch(ValidatesRunner.class::isAssignableFrom);
  }

  private static void collect(Description description, Set<String> names) {
    if ("initializationError".equals(description.getMethodName())) {
      throw new IllegalStateException("JUnit cannot load " + description.getClassName());
    }
    if (description.isTest()
        && CategoryFilter.include(ValidatesRunner.class).shouldRun(description)) {
      names.add(description.getClassName() + "." + description.getMethodName());
    }
    description.getChildren().forEach(child -> collect(child, names));
  }
}
