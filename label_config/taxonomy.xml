<View>
  <Text name="text" value="$text"/>
  <Taxonomy name="labels" toName="text">
    <Choice value="Fault">
      <Choice value="Crash"/>
      <Choice value="Speed"/>
      <Choice value="Login"/>
    </Choice>
    <Choice value="Opinion">
      <Choice value="Price"/>
      <Choice value="Design"/>
    </Choice>
  </Taxonomy>
</View>
