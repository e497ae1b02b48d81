<View>
  <Text name="text" value="$text"/>
  <Choices name="labels" toName="text" choice="multiple" showInline="true">
    <Choice value="Price"/>
    <Choice value="Speed"/>
  </Choices>
  <!-- Optional: a phrase highlighted with one of these becomes a rule, and evidence shows here. -->
  <View style="margin-top: 1em">
    <Header value="To make a rule, pick a label and highlight a phrase" size="6"/>
    <Labels name="regal_rule" toName="text">
      <Label value="Price" background="#1c7ed6"/>
      <Label value="Speed" background="#f08c00"/>
    </Labels>
  </View>
</View>
